#!/bin/bash
# DevStack plugin for nova-kdqn. Every phase is safe to run again.

function install_kdqn {
    if ! "$KDQN_PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        die $LINENO "The daemon needs Python 3.11 or later. Install one, and set KDQN_PYTHON to it."
    fi
    pip_install -e "$KDQN_DIR"
    if [[ $OFFLINE != True ]]; then
        "$KDQN_PYTHON" -m venv "$KDQN_VENV"
        # pip_install would apply Nova's constraints. This passes on what it does from local.conf.
        http_proxy=${http_proxy:-} https_proxy=${https_proxy:-} no_proxy=${no_proxy:-} \
            PIP_FIND_LINKS=${PIP_FIND_LINKS:-} \
            "$KDQN_VENV/bin/pip" install -c "$KDQN_DIR/constraints.txt" -e "${KDQN_DIR}[daemon]"
    elif [[ ! -x $KDQN_VENV/bin/kdqn-daemon ]]; then
        die $LINENO "The daemon is not installed in $KDQN_VENV. Run stack.sh once without OFFLINE."
    fi
    sudo ln -sf "$KDQN_VENV/bin/kdqn" "$KDQN_BIN_DIR/kdqn"
    if is_service_enabled kdqn-api && is_service_enabled horizon; then
        ln -sf "$KDQN_DIR/dashboard/kdqn_dashboard/enabled/_2900_kdqn.py" "$KDQN_HORIZON_FILE"
    fi
}

# Print an option of [filter_scheduler] as words, without ours.
# If Nova does not set it, the recommended lines do.
function kdqn_list_without {
    local option=$1 ours=$2 listed entry
    listed=$(iniget_multiline "$NOVA_CONF" filter_scheduler "$option")
    if [[ -z $listed ]]; then
        listed=$(iniget_multiline "$KDQN_DIR/etc/nova/nova-kdqn.conf" filter_scheduler "$option")
    fi
    for entry in ${listed//,/ }; do
        [[ $entry == "$ours" ]] || printf '%s ' "$entry"
    done
}

function configure_nova_for_kdqn {
    local filters=nova_kdqn.filters.all_filters weigher=nova_kdqn.weighers.all_weighers
    local available enabled weighers
    # That background job edits nova.conf too, and one of two writers would lose its lines.
    async_wait configure_neutron_nova
    available="$(kdqn_list_without available_filters $filters)$filters"
    enabled="KdqnFilter $(kdqn_list_without enabled_filters KdqnFilter)"
    enabled=${enabled% }
    weighers="$(kdqn_list_without weight_classes $weigher)$weigher"
    iniset_multiline "$NOVA_CONF" filter_scheduler available_filters $available
    iniset "$NOVA_CONF" filter_scheduler enabled_filters "${enabled// /,}"
    iniset "$NOVA_CONF" filter_scheduler weight_classes "${weighers// /,}"
    iniset "$NOVA_CONF" kdqn socket_path "$KDQN_SOCKET_PATH"
}

function configure_kdqn {
    sudo install -d -o "$STACK_USER" "$KDQN_CONF_DIR" "$KDQN_STATE_PATH"
    install -m 600 /dev/null "$KDQN_CONF"
    iniset "$KDQN_CONF" DEFAULT socket_path "$KDQN_SOCKET_PATH"
    iniset "$KDQN_CONF" DEFAULT state_path "$KDQN_STATE_PATH"
    iniset "$KDQN_CONF" DEFAULT mode "$KDQN_MODE"
    iniset "$KDQN_CONF" DEFAULT strategy "$KDQN_STRATEGY"
    iniset "$KDQN_CONF" aggregates publish "$KDQN_PUBLISH_AGGREGATES"
    iniset "$KDQN_CONF" notifications transport_url "$(get_notification_url)"
    iniset "$KDQN_CONF" notifications pool "$KDQN_NOTIFICATION_POOL"

    create_service_user kdqn admin
    iniset "$KDQN_CONF" cloud auth_type password
    iniset "$KDQN_CONF" cloud auth_url "$KEYSTONE_SERVICE_URI"
    iniset "$KDQN_CONF" cloud username kdqn
    iniset "$KDQN_CONF" cloud password "$SERVICE_PASSWORD"
    iniset "$KDQN_CONF" cloud user_domain_name "$SERVICE_DOMAIN_NAME"
    iniset "$KDQN_CONF" cloud project_name "$SERVICE_PROJECT_NAME"
    iniset "$KDQN_CONF" cloud project_domain_name "$SERVICE_DOMAIN_NAME"
    iniset "$KDQN_CONF" cloud region_name "$REGION_NAME"
    # DevStack registers public endpoints only.
    iniset "$KDQN_CONF" cloud interface public
    if is_service_enabled tls-proxy; then
        iniset "$KDQN_CONF" cloud cafile "$SSL_BUNDLE_FILE"
    fi
}

function configure_kdqn_api {
    iniset "$KDQN_CONF" api port "$KDQN_API_PORT"
    configure_keystone_authtoken_middleware "$KDQN_CONF" kdqn
    get_or_create_service kdqn kdqn "Learned placement"
    get_or_create_endpoint kdqn "$REGION_NAME" "$KDQN_API_URL"
}

function init_kdqn {
    # stack.sh makes Nova's databases anew, so the last cloud's records must go too.
    rm -f "$KDQN_STATE_PATH"/kdqn.db* "$KDQN_STATE_PATH/promoted.npz"
}

if is_service_enabled kdqn; then
    case "$1 ${2:-}" in
        "stack install")
            echo_summary "Installing nova-kdqn"
            install_kdqn
            ;;
        "stack post-config")
            echo_summary "Configuring nova-kdqn"
            configure_nova_for_kdqn
            configure_kdqn
            if is_service_enabled kdqn-api; then
                configure_kdqn_api
            fi
            init_kdqn
            ;;
        "stack extra")
            run_process kdqn "$KDQN_VENV/bin/kdqn-daemon --config-file $KDQN_CONF"
            run_process kdqn-api "$KDQN_VENV/bin/kdqn-api --config-file $KDQN_CONF"
            ;;
        unstack*)
            stop_process kdqn-api
            stop_process kdqn
            ;;
        clean*)
            sudo rm -rf "$KDQN_CONF_DIR" "$KDQN_STATE_PATH" "$KDQN_VENV" "$KDQN_BIN_DIR/kdqn"
            rm -f "$KDQN_HORIZON_FILE"
            ;;
    esac
fi
