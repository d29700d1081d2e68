"""The stored formats: saved readers, compact readers and run directories."""
