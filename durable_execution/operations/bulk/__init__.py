"""`ctx.map_steps`: many items, each like a step, whose outcomes are stored together as pages."""
