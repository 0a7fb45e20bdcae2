"""Makes plain asyncio durable: its tasks, timers, threads and generators, as workflow code uses them."""
