# The correction paper's cases (doi:10.3390/atmos15091125), with its 27 km only in a nest that follows the storm. It
# needs data.cma, data.fnl, data.geog, and a WRF that was built with vortex-following nests.
title: Correcting WRF's typhoon tracks, from a following nest
out: ../runs/track-correction-nested

tracks: site:cma
split: {train: 2000-2017, test: 2018-2022}
leads: [24, 48, 72]

cases:
  months: [6, 7, 8, 9, 10, 11]
  min_wind_m_s: 17.2
  min_hours: 72

wrf:
  analyses: fnl
  hours: 72
  # The domain is drawn from what is known at the start. docs/wrf.md says what 81 km does to mountains.
  dx_km: 81
  nests:
    - {ratio: 3, size_km: 1300, follow: true}
  templates: ../wrf_templates

guidance: {source: wrf}
models: [
  persistence, cliper,
  correct-linear, correct-gru, correct-bilstm, correct-transformer,
  correct-linear-no-tn, correct-gru-no-tn, correct-bilstm-no-tn, correct-transformer-no-tn,
  # These six read geopotential height from the campaign's own FNL files.
  correct-convlstm-wdl, correct-convlstm-nfm, correct-convlstm-xdeepfm,
  correct-convgru-wdl, correct-convgru-nfm, correct-convgru-xdeepfm,
  correct-svm, correct-xgboost, correct-lightgbm, correct-kalman,
  correct-blend,
]
sweep: {trials: 64, epochs: 30, spaces: ../tune}
