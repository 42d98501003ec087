"""The plugin of the openstack command. setup.cfg lists its commands, which are kdqn's own."""

import argparse

API_NAME = "kdqn"
API_VERSION_OPTION = "os_kdqn_api_version"
DEFAULT_API_VERSION = "1"


def build_option_parser(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return parser
