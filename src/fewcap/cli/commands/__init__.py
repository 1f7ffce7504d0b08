"""The commands. Each is a thin layer over the library, which it imports only when it runs."""
