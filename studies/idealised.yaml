# Every stage with real WPS and WRF, but on synthetic analyses: a vortex at each real storm's starting place,
# in a flow that carries on its motion. It proves a site from end to end, and shows no skill. It needs data.cma.
title: Fourteen small cases
out: ../runs/idealised

tracks: site:cma
split: {train: 2015-2017, test: 2018, validation_share: 0.2}
leads: [24, 48, 72]

cases:
  only: [
    CMA2015-0011, CMA2015-0017, CMA2015-0023, CMA2016-0008, CMA2016-0016, CMA2016-0021, CMA2016-0025,
    CMA2017-0005, CMA2017-0013, CMA2017-0023, CMA2018-0009, CMA2018-0020, CMA2018-0026, CMA2018-0030,
  ]

wrf:
  analyses: idealised
  dx_km: 81
  domain: {margin_km: 500, spread: 0.4}
  templates: ../wrf_templates

guidance: {source: wrf}
models: [persistence, correct-bilstm, correct-lightgbm]
sweep: {trials: 6, epochs: 8, spaces: ../tune}
