"""How a machine reaches the logger. No other part of `fleet.machine` knows what is at the other end."""
