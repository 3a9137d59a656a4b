"""Sends fleet the inventory, and waits for the hosts of its next round."""

import gc
import os
import sys

from ansible.plugins.lookup import LookupBase

from fleet.rollout.ansible.channel import SOCKET_VARIABLE, ask


class LookupModule(LookupBase):
    has_sent_inventory = False

    def run(self, terms, variables=None, **kwargs):
        if SOCKET_VARIABLE not in os.environ:
            return []  # A syntax check.
        inventory = {}
        if not LookupModule.has_sent_inventory:
            inventory = {"hosts": variables["ansible_play_hosts_all"], "groups": variables["groups"]}
            LookupModule.has_sent_inventory = True
            gc.freeze()
            gc.enable()
        hosts = ask("round", **inventory)
        if hosts is None:
            sys.exit(0)
        return hosts
