"""What runs outside the supervisor: the fork server, and the watchdog and job processes that it forks."""
