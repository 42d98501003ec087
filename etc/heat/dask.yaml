heat_template_version: 2021-04-16

description: >
  A Dask cluster for kdqn workflow run: a head with the scheduler and the shared folder /srv/work,
  and workers that are named after their servers. The image must be Debian or Ubuntu with
  cloud-init, and have the same Python version as the machine that runs kdqn.

parameters:
  workers:
    type: number
    default: 3
  image:
    type: string
  flavor:
    type: string
  network:
    type: string
    default: ""
    description: Name or ID. NFS is not encrypted, so use a network that only you can reach.
  subnet:
    type: string
    description: The addresses that may mount the shared folder, such as 10.0.0.0/24.
  security_groups:
    type: comma_delimited_list
    default: []
    description: They must allow TCP among the servers, and from the machine that runs kdqn.
  key_name:
    type: string
    default: ""
  dask_version:
    type: string
    description: The version of distributed beside kdqn.
  certificate:
    type: string
    description: A self-signed certificate in PEM. Whoever has its key can run commands here.
  key:
    type: string
    hidden: true

conditions:
  no_network: {equals: [{get_param: network}, ""]}
  no_key: {equals: [{get_param: key_name}, ""]}

resources:
  common:
    type: OS::Heat::CloudConfig
    properties:
      cloud_config:
        package_update: true
        packages: [python3-venv, nfs-kernel-server]
        write_files:
          - {path: /etc/dask/cluster.crt, content: {get_param: certificate}}
          - {path: /etc/dask/cluster.key, content: {get_param: key}, permissions: "0600"}
          - path: /etc/systemd/system/dask.service
            content: |
              [Unit]
              RequiresMountsFor=/srv/work
              [Service]
              User=dask
              EnvironmentFile=/etc/default/dask
              ExecStart=/opt/dask/bin/dask $ROLE --no-dashboard --dashboard-address 127.0.0.1:0 \
                  --protocol tls --tls-ca-file /etc/dask/cluster.crt \
                  --tls-cert /etc/dask/cluster.crt --tls-key /etc/dask/cluster.key
              Restart=always
              RestartSec=5
              [Install]
              WantedBy=multi-user.target
          - path: /usr/local/sbin/install-dask
            permissions: "0755"
            content:
              str_replace:
                params: {VERSION: {get_param: dask_version}}
                template: |
                  #!/bin/sh -e
                  useradd --uid 2000 --create-home dask
                  chown dask /etc/dask/cluster.key
                  install -d -o dask -g dask /srv/work
                  python3 -m venv /opt/dask
                  /opt/dask/bin/pip install 'distributed==VERSION'

  head_script:
    type: OS::Heat::SoftwareConfig
    properties:
      config:
        str_replace:
          params: {SUBNET: {get_param: subnet}}
          template: |
            #!/bin/sh -e
            install-dask
            echo '/srv/work SUBNET(rw,all_squash,anonuid=2000,anongid=2000)' >>/etc/exports
            exportfs -a
            echo 'ROLE=scheduler --port 8786' >/etc/default/dask
            systemctl enable --now dask

  head_setup:
    type: OS::Heat::MultipartMime
    properties:
      parts: [{config: {get_resource: common}}, {config: {get_resource: head_script}}]

  head:
    type: OS::Nova::Server
    properties:
      name: {list_join: ["-", [{get_param: OS::stack_name}, head]]}
      image: {get_param: image}
      flavor: {get_param: flavor}
      key_name: {if: [no_key, null, {get_param: key_name}]}
      security_groups: {get_param: security_groups}
      networks:
        - if: [no_network, {allocate_network: none}, {network: {get_param: network}}]
      user_data_format: RAW
      user_data: {get_resource: head_setup}

  worker_script:
    type: OS::Heat::SoftwareConfig
    properties:
      config:
        str_replace:
          params: {HEAD: {get_attr: [head, first_address]}}
          # By default NFS remembers that a file was absent, and would hide another node's output.
          template: |
            #!/bin/sh -e
            install-dask
            echo 'HEAD:/srv/work /srv/work nfs lookupcache=positive,_netdev 0 0' >>/etc/fstab
            until mount /srv/work; do sleep 5; done
            echo "ROLE=worker tls://HEAD:8786 --no-nanny --name $(hostname -s)" >/etc/default/dask
            systemctl enable --now dask

  worker_setup:
    type: OS::Heat::MultipartMime
    properties:
      parts: [{config: {get_resource: common}}, {config: {get_resource: worker_script}}]

  pool:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: workers}
      resource_def:
        type: OS::Nova::Server
        properties:
          name: {list_join: ["-", [{get_param: OS::stack_name}, "worker-%index%"]]}
          image: {get_param: image}
          flavor: {get_param: flavor}
          key_name: {if: [no_key, null, {get_param: key_name}]}
          security_groups: {get_param: security_groups}
          networks:
            - if: [no_network, {allocate_network: none}, {network: {get_param: network}}]
          tags: [{get_param: OS::stack_name}]
          user_data_format: RAW
          user_data: {get_resource: worker_setup}

outputs:
  head:
    value: {get_attr: [head, first_address]}
