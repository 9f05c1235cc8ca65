"""From a forecast to draws."""
