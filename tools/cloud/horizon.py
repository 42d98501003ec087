"""Horizon with our pages, as a WSGI module. It writes only under the cloud's folder."""

import os
import sys

from tools.cloud import layout

sys.path.insert(0, str(layout.ETC / "horizon"))  # it has local/local_settings.py
os.environ["DJANGO_SETTINGS_MODULE"] = "openstack_dashboard.settings"


def _application() -> object:
    from django.contrib.staticfiles.handlers import StaticFilesHandler
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from openstack_dashboard.local import enabled

    import kdqn_dashboard.enabled

    # As if an operator had linked our file into that folder.
    enabled.__path__.extend(kdqn_dashboard.enabled.__path__)
    served = get_wsgi_application()
    call_command("collectstatic", interactive=False, link=True, verbosity=0)
    return StaticFilesHandler(served)


application = _application()
