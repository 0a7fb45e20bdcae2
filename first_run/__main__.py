import sys

from .command import interrupt_on_signals, main

interrupt_on_signals()
sys.exit(main())
