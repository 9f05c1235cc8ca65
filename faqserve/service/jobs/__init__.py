"""Heavy work. A job is a row in the store, which any replica runs in a process, its own or a cluster's."""
