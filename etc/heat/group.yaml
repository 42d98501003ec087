heat_template_version: 2021-04-16

description: >
  A group of servers for kdqn to scale, by the parameter "size" or by signals to the two
  policies. Use one or the other: an update puts the group back to "size". kdqn app deploy can
  use this template too, and then sets size, zone, app and strategy.

parameters:
  size:
    type: number
    default: 1
  image:
    type: string
  flavor:
    type: string
  network:
    type: string
    default: ""
    description: Name or ID. Without it, the servers have no network.
  zone:
    type: string
    default: ""
  app:
    type: string
    default: ""
    description: The kdqn:app scheduler hint, which counts where nova.conf allows it.
  strategy:
    type: string
    default: ""
    description: The kdqn:strategy scheduler hint, likewise.
  cooldown:
    type: number
    default: 0
    description: Seconds after a signalled resize in which Heat drops signals. kdqn needs none.

conditions:
  no_network: {equals: [{get_param: network}, ""]}
  any_zone: {equals: [{get_param: zone}, ""]}
  no_app: {equals: [{get_param: app}, ""]}
  no_strategy: {equals: [{get_param: strategy}, ""]}

resources:
  replicas:
    type: OS::Heat::AutoScalingGroup
    properties:
      # kdqn has its own bounds. These only need to be no narrower.
      min_size: 1
      max_size: 1000
      desired_capacity: {get_param: size}
      resource:
        type: OS::Nova::Server
        properties:
          image: {get_param: image}
          flavor: {get_param: flavor}
          availability_zone: {if: [any_zone, null, {get_param: zone}]}
          networks:
            - if: [no_network, {allocate_network: none}, {network: {get_param: network}}]
          # Prometheus's OpenStack discovery can turn this into a label.
          metadata:
            stack: {get_param: OS::stack_name}
          scheduler_hints:
            map_merge:
              - if: [no_app, {}, {"kdqn:app": {get_param: app}}]
              - if: [no_strategy, {}, {"kdqn:strategy": {get_param: strategy}}]

  scale_out:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: replicas}
      adjustment_type: change_in_capacity
      scaling_adjustment: 1
      cooldown: {get_param: cooldown}

  scale_in:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: replicas}
      adjustment_type: change_in_capacity
      scaling_adjustment: -1
      cooldown: {get_param: cooldown}

outputs:
  servers:
    value: {get_attr: [replicas, refs]}
