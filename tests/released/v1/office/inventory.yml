{
 "all": {
  "hosts": {
   "laptop": {
    "ansible_connection": "local",
    "fleet_root": "/tmp/fleet-v1/machines/laptop"
   },
   "desktop": {
    "ansible_connection": "local",
    "fleet_root": "/tmp/fleet-v1/machines/desktop"
   },
   "spare": {
    "ansible_connection": "local",
    "fleet_root": "/tmp/fleet-v1/machines/spare"
   },
   "stolen": {
    "ansible_connection": "local",
    "fleet_root": "/tmp/fleet-v1/machines/stolen"
   },
   "gone": {
    "ansible_connection": "local",
    "fleet_root": "/tmp/fleet-v1/machines/gone"
   }
  },
  "children": {
   "contractors": {
    "hosts": {
     "desktop": null
    }
   }
  }
 }
}
