# NCEP's FNL and GFS of every era, in GRIB1 or GRIB2: two or four soil layers, and either code for soil temperature.
GRIB1| Level| From |  To  | metgrid  | metgrid | metgrid                                 |GRIB2|GRIB2|GRIB2|GRIB2|
Param| Type |Level1|Level2| Name     | Units   | Description                             |Discp|Catgy|Param|Level|
-----+------+------+------+----------+---------+-----------------------------------------+-----------------------+
  11 |  100 |    * |      | TT       | K       | air temperature                         |   0 |   0 |   0 | 100 |
  33 |  100 |    * |      | UU       | m s-1   | eastward wind                           |   0 |   2 |   2 | 100 |
  34 |  100 |    * |      | VV       | m s-1   | northward wind                          |   0 |   2 |   3 | 100 |
  52 |  100 |    * |      | RH       | %       | relative humidity                       |   0 |   1 |   1 | 100 |
   7 |  100 |    * |      | HGT      | m       | geopotential height                     |   0 |   3 |   5 | 100 |
  11 |  105 |    2 |      | TT       | K       | air temperature near the ground         |   0 |   0 |   0 | 103 |
  33 |  105 |   10 |      | UU       | m s-1   | eastward wind near the ground           |   0 |   2 |   2 | 103 |
  34 |  105 |   10 |      | VV       | m s-1   | northward wind near the ground          |   0 |   2 |   3 | 103 |
  52 |  105 |    2 |      | RH       | %       | relative humidity near the ground       |   0 |   1 |   1 | 103 |
   1 |    1 |    0 |      | PSFC     | Pa      | pressure at the ground                  |   0 |   3 |   0 |   1 |
   2 |  102 |    0 |      | PMSL     | Pa      | pressure at sea level (PRMSL)           |   0 |   3 |   1 | 101 |
   7 |    1 |    0 |      | SOILHGT  | m       | height of the analysis's ground         |   0 |   3 |   5 |   1 |
  11 |    1 |    0 |      | SKINTEMP | K       | skin temperature                        |   0 |   0 |   0 |   1 |
  81 |    1 |    0 |      | LANDSEA  | proprtn | land fraction                           |   2 |   0 |   0 |   1 |
  81 |    1 |    0 |      | LANDN    | proprtn |                                         |   2 |   0 | 218 |   1 |
  91 |    1 |    0 |      | SEAICE   | proprtn | sea ice fraction                        |  10 |   2 |   0 |   1 |
  65 |    1 |    0 |      | SNOW     | kg m-2  | snow as water                           |   0 |   1 |  13 |   1 |
     |    1 |    0 |      | SNOWH    | m       | snow depth                              |   0 |   1 |     |   1 |
 144 |  112 |    0 |   10 | SM000010 | fraction| soil water, 0-10 cm                     |   2 |   0 | 192 | 106 |
  11 |  112 |    0 |   10 | ST000010 | K       | soil temperature, 0-10 cm               |   0 |   0 |   0 | 106 |
  85 |  112 |    0 |   10 | ST000010 | K       | soil temperature, 0-10 cm               |   2 |   0 |   2 | 106 |
 144 |  112 |   10 |   40 | SM010040 | fraction| soil water, 10-40 cm                    |   2 |   0 | 192 | 106 |
  11 |  112 |   10 |   40 | ST010040 | K       | soil temperature, 10-40 cm              |   0 |   0 |   0 | 106 |
  85 |  112 |   10 |   40 | ST010040 | K       | soil temperature, 10-40 cm              |   2 |   0 |   2 | 106 |
 144 |  112 |   40 |  100 | SM040100 | fraction| soil water, 40-100 cm                   |   2 |   0 | 192 | 106 |
  11 |  112 |   40 |  100 | ST040100 | K       | soil temperature, 40-100 cm             |   0 |   0 |   0 | 106 |
  85 |  112 |   40 |  100 | ST040100 | K       | soil temperature, 40-100 cm             |   2 |   0 |   2 | 106 |
 144 |  112 |  100 |  200 | SM100200 | fraction| soil water, 100-200 cm                  |   2 |   0 | 192 | 106 |
  11 |  112 |  100 |  200 | ST100200 | K       | soil temperature, 100-200 cm            |   0 |   0 |   0 | 106 |
  85 |  112 |  100 |  200 | ST100200 | K       | soil temperature, 100-200 cm            |   2 |   0 |   2 | 106 |
 144 |  112 |   10 |  200 | SM010200 | fraction| soil water, 10-200 cm                   |   2 |   0 | 192 | 106 |
  11 |  112 |   10 |  200 | ST010200 | K       | soil temperature, 10-200 cm             |   0 |   0 |   0 | 106 |
  85 |  112 |   10 |  200 | ST010200 | K       | soil temperature, 10-200 cm             |   2 |   0 |   2 | 106 |
-----+------+------+------+----------+---------+-----------------------------------------+-----------------------+
