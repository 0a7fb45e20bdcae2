"""What runs one invocation: the loop, the scheduler, bodies and the checkpointer."""
