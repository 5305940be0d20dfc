"""The subcommands of `saraug`, imported only when they run."""
