"""Queries on the stored records. They return documents unchecked: `fleet.trail.trust` checks them."""
