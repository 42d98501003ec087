"""Options of placement."""

from oslo_config import cfg

OPTIONS = {
    "placement": [
        cfg.StrOpt(
            "model_path",
            help="Model file from 'kdqn train'. By default, the shipped model. A promoted model "
            "takes its place.",
        ),
        cfg.StrOpt(
            "goal",
            mutable=True,
            sample_default="energy=2,utilisation=1",
            help="Your own weights, which the auto strategy then keeps instead of following the "
            "pool. The objectives are performance, utilisation, balance, energy and cost.",
        ),
        cfg.FloatOpt(
            "pending_seconds",
            default=120,
            min=0,
            help="How long a placement counts against its host while no outcome is known. Keep "
            "it above the time that nova-compute takes to record a claim.",
        ),
        cfg.FloatOpt(
            "failure_penalty_seconds",
            default=600,
            min=0,
            help="How long a host ranks last after a failed build.",
        ),
        cfg.IntOpt(
            "max_concurrent_builds",
            default=10,
            min=0,
            help="Builds that a host may have under way while another host can take the next "
            "one. 0 means no limit.",
        ),
        cfg.IntOpt(
            "search_width",
            default=2048,
            min=1,
            help="With more candidates than this, only the best clusters' hosts are scored.",
        ),
    ],
}
