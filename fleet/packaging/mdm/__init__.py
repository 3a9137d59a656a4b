"""Offline installers, for machines that accept no connections and are reached by an MDM."""
