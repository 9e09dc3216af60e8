# tcsys 0.1.0 ran this campaign with WRF 4.2.1, and left out the template's time step. All its input is synthetic.
tracks: tracks.csv
out: own-out
split: {train: 2018, test: 2019}
leads: [6]
cases: {only: [S201900]}
wrf:
  analyses: idealised
  hours: 6
  dx_km: 90
  templates: templates
  members: [{name: control}, {name: other, physics: tiedtke, seed: 2}]
guidance: {source: wrf}
