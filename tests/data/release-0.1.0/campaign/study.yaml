# tcsys 0.1.0 ran this campaign with WRF 4.2.1. Its tracks and analyses are synthetic.
tracks: tracks.csv
out: out
split: {train: 2018, test: 2019}
leads: [6]
cases: {only: [S201900, S201901]}
wrf: {analyses: idealised, hours: 6, dx_km: 90}
guidance: {source: wrf}
