"""The fusion methods by name, each with its class under `streamfuse.fusion.methods`.

The command line, the settings and `fit` take their choices from here. The classes are only named,
so that listing them loads no compiler.
"""

METHODS = {
    "evidence": "evidence:Evidence",
    "dbf": "dbf:Dbf",
    "wbf": "wbf:Wbf",
    "nms": "suppression:Nms",
    "soft-nms": "suppression:SoftNms",
    "nmw": "suppression:Nmw",
    "mocae": "suppression:Mocae",
    "platt": "baselines.classic:Platt",
    "weighted-sum": "baselines.classic:WeightedSum",
    "bayes": "baselines.classic:Bayes",
    "static-dst": "baselines.classic:StaticDst",
    "lef": "baselines.learned:Lef",
    "d2r": "baselines.learned:D2r",
}
WITHOUT_MODEL = "evidence"
