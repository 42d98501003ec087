# Invented figures. Give a site `cloud` (an entry of clouds.yaml), and perhaps `region` and `zone`,
# to have its capacity and load read from there, and to deploy to it.
version: 1
sites:
  frankfurt:  # close to the users
    capacity: {vcpus: 2048, memory_gb: 8192, disk_gb: 60000}
    load: 0.72
    prices: {vcpu_hour: 0.034, memory_gb_hour: 0.0046, disk_gb_hour: 0.00014, traffic_gb: 0.02}
    power: {watts_per_vcpu: 7, pue: 1.45}
    network: {latency_ms: 8, bandwidth_mbps: 40000, loss_percent: 0.01, availability_percent: 99.99}

  warsaw:  # cheap
    capacity: {vcpus: 512, memory_gb: 2048, disk_gb: 20000}
    load: 0.6
    prices: {vcpu_hour: 0.016, memory_gb_hour: 0.0022, disk_gb_hour: 0.00007, traffic_gb: 0.006}
    power: {watts_per_vcpu: 10, pue: 1.7}
    network: {latency_ms: 28, bandwidth_mbps: 10000, loss_percent: 0.1, availability_percent: 99.9}

  lulea:  # cooled by the outside air
    capacity: {vcpus: 1024, memory_gb: 4096, disk_gb: 40000}
    load: 0.45
    prices: {vcpu_hour: 0.026, memory_gb_hour: 0.0035, disk_gb_hour: 0.0001, traffic_gb: 0.012}
    power: {watts_per_vcpu: 5, pue: 1.08}
    network: {latency_ms: 42, bandwidth_mbps: 20000, loss_percent: 0.05, availability_percent: 99.95}

  madrid:  # new, and nearly empty
    capacity: {vcpus: 768, memory_gb: 3072, disk_gb: 30000}
    load: 0.1
    prices: {vcpu_hour: 0.024, memory_gb_hour: 0.003, disk_gb_hour: 0.0001, traffic_gb: 0.01}
    power: {watts_per_vcpu: 8, pue: 1.6}
    network: {latency_ms: 35, bandwidth_mbps: 10000, loss_percent: 0.2, availability_percent: 99.8}

  singapore:  # the cheapest, but too far away for the example application
    capacity: {vcpus: 4096, memory_gb: 16384, disk_gb: 100000}
    load: 0.3
    prices: {vcpu_hour: 0.012, memory_gb_hour: 0.002, disk_gb_hour: 0.00005, traffic_gb: 0.005}
    power: {watts_per_vcpu: 7, pue: 1.55}
    network: {latency_ms: 165, bandwidth_mbps: 10000, loss_percent: 0.3, availability_percent: 99.95}
