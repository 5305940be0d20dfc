"""The function that each rule runs: it reads its `spec`, calls the library, and writes to the `job`'s directory."""
