"""Which outcome workflow code is given next. Nothing here knows one kind of operation from another."""
