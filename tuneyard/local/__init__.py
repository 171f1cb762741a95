"""The commands that run the service, or work on its database, on this machine. `tuneyard-client` leaves them out."""
