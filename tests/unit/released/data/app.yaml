version: 1
name: shop
type: web
scenarios: [retail, public]
technologies: [python, postgresql]

replica:  # what each one needs
  vcpus: 4
  memory_gb: 8
  disk_gb: 40
  bandwidth_mbps: 100
  traffic_gb_per_hour: 5
replicas: 12
min_sites: 2
max_replicas_per_site: 8

sla:
  max_latency_ms: 80
  max_loss_percent: 0.5
  min_availability_percent: 99.5

heat:
  template: /etc/kdqn/group.yaml
  parameters: {image: debian-12, flavor: m1.large, network: private}

routing:
  backend: shop
  demand: 8  # how many replicas the requests keep fully busy
