# Stand-ins for what DevStack gives a plugin. Calls with effects elsewhere are only logged.

for name in define_plugin enable_service echo_summary pip_install create_service_user \
        run_process stop_process get_or_create_service get_or_create_endpoint; do
    eval "function $name { echo $name \"\$@\" >> \$DEST/calls; }"
done

function sudo { "$@"; }
function is_service_enabled { [[ ,$ENABLED_SERVICE, == *,$1,* ]]; }
function get_notification_url { echo rabbit://stackrabbit:secret@127.0.0.1:5672/; }

function is_plugin_enabled { [[ ,${DEVSTACK_PLUGINS:-}, =~ ,$1, ]]; }
function die { echo "$2" >&2; exit 1; }

# A system whose python3 is too old. "-m venv DIRECTORY" gives a pip that logs, and
# installs commands that do nothing.
function python3 { return 1; }
function python3.10 { return 1; }
function python3.12 {
    [[ $1 == -m ]] || return 0
    mkdir -p "$3/bin"
    cat > "$3/bin/pip" << END
#!/bin/sh
echo "links=\$PIP_FIND_LINKS proxy=\$https_proxy pip \$*" >> $DEST/calls
install /dev/null $3/bin/kdqn
install /dev/null $3/bin/kdqn-daemon
END
    chmod +x "$3/bin/pip"
}

# DevStack's background job at its worst: it has read nova.conf, and writes it when it is waited for.
function start_configure_neutron_nova { READ_BY_JOB=$(cat "$NOVA_CONF"); }
function async_wait {
    [[ $1 == configure_neutron_nova && -n ${READ_BY_JOB:-} ]] || return 0
    echo "$READ_BY_JOB" > "$NOVA_CONF"
    iniset "$NOVA_CONF" neutron region_name RegionOne
    READ_BY_JOB=
}

function iniget_multiline {
    awk -v section="[$2]" -v option="$3" '
        /^\[/ { inside = ($0 == section) }
        inside && $1 == option { sub(/^[^=]*= */, ""); printf "%s ", $0 }' "$1"
}

function iniset_multiline {
    local file=$1 section=$2 option=$3 lines
    shift 3
    lines=$(printf "$option = %s\n" "$@")
    grep -qxF "[$section]" "$file" || echo "[$section]" >> "$file"
    lines=$(LINES=$lines awk -v section="[$section]" -v option="$option" '
        /^\[/ { inside = ($0 == section) }
        !(inside && $1 == option) { print }
        $0 == section { print ENVIRON["LINES"] }' "$file")
    echo "$lines" > "$file"
}

function iniset { iniset_multiline "$@"; }

function configure_keystone_authtoken_middleware {
    local pair
    for pair in auth_type=password interface=public auth_url=$KEYSTONE_SERVICE_URI username=$2 \
            password=$SERVICE_PASSWORD user_domain_name=Default project_name=service \
            project_domain_name=Default cafile=/opt/stack/data/ca-bundle.pem \
            memcached_servers=localhost:11211 service_token_roles_required=True; do
        iniset "$1" keystone_authtoken "${pair%%=*}" "${pair#*=}"
    done
}
