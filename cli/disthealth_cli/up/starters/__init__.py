"""From the options to one running service each. A process imports only the starters that it runs."""
