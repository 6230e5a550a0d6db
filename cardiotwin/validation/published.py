"""The figures of Jiang et al. (2023). Each row is Dist in pixels, VPT-Dist, MSE and VPT-MSE."""

METRICS = ("dist", "vpt_dist", "mse", "vpt_mse")
Row = tuple[float, ...]

GRAVITY_POOLED: dict[str, Row] = {  # Tables 1 and 3
    "meta-gru-res": (2.88, 0.97, 0.0144, 0.68),
    "meta-node": (6.10, 0.80, 0.0160, 0.58),
    "meta-rgn-res": (6.97, 0.76, 0.0159, 0.56),
    "meta-gru-res-k1": (10.6, 0.60, 0.0180, 0.44),
    "meta-gru-res-k5": (3.49, 0.94, 0.0153, 0.61),
    "meta-gru-res-k10": (3.08, 0.96, 0.0146, 0.65),
    "meta-gru-res-variable": (3.44, 0.94, 0.0150, 0.64),
    "gru-res": (10.4, 0.61, 0.0163, 0.50),
    "node": (10.9, 0.59, 0.0169, 0.48),
    "rgn-res": (11.2, 0.58, 0.0170, 0.47),
    "meta-dkf": (7.35, 0.70, 0.0380, 0.10),
    "dkf": (7.39, 0.69, 0.0384, 0.10),
    "vrnn": (23.1, 0.51, 0.0178, 0.24),
    "dvbf": (45.3, 0.00, 0.0232, 0.02),
    "kvae": (4.81, 0.57, 0.0337, 0.24),
    "dona": (13.7, 0.06, 0.0352, 0.001),
}
GRAVITY_DIST: dict[str, Row] = {  # Tables 2 and 4: seen, unseen
    "meta-gru-res": (2.86, 2.96),
    "meta-node": (6.05, 6.23),
    "meta-rgn-res": (6.89, 7.23),
    "meta-dkf": (7.37, 7.30),
    "gru-res-single": (6.86, 8.07),
    "node-single": (10.6, 11.1),
    "rgn-res-single": (10.1, 10.8),
    "dkf-single": (8.37, 8.72),  # Table 4 has 10.7 for both
    "vrnn-single": (45.3, 45.3),
    "dvbf-single": (45.2, 45.3),
    "kvae-single": (5.05, 5.17),
    "dona-single": (13.7, 14.1),
}
GRAVITY_FINE_TUNED_DIST = {  # Tables 1, 2 and 4
    "gru-res": 9.35,
    "node": 10.4,
    "rgn-res": 10.0,
    "gru-res-single": 8.51,
    "node-single": 11.2,
    "rgn-res-single": 10.7,
    "dkf": 7.51,
    "vrnn": 8.31,
    "dvbf": 45.3,
    "dkf-single": 8.77,
    "vrnn-single": 45.3,
    "dvbf-single": 45.3,
}
MIXED_DIST: dict[str, Row] = {  # Figure 2A: ball, pendulum, spring
    "meta-gru-res": (4.39, 1.74, 0.18),
    "gru-res": (4.61, 3.57, 0.25),
    "meta-dkf": (7.28, 3.49, 0.54),
    "dkf": (9.78, 6.55, 0.86),
    "kvae": (0.04, 4.12, 0.52),
    "dona": (13.8, 15.8, 5.60),
}
MIXED_FINE_TUNED_DIST: dict[str, Row] = {"gru-res": (4.37, 3.55, 0.16), "dkf": (9.87, 6.03, 0.83)}
FLOW_RMSE: dict[str, Row] = {"meta-gru-res": (0.26, 0.49)}  # seen, unseen; on other data
