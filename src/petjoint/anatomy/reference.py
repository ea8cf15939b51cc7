import numpy as np
def liver_level(scan, layout):
    tissue=layout.overview.tissue
    return float(np.clip(np.nan_to_num(layout.level("liver"),nan=3.2*tissue),2.5*tissue,5*tissue))
