"""`rigvitals top`: it asks daemons, lays their replies out for a terminal, and follows the keyboard."""
