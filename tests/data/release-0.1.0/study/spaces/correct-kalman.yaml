storm_hours: [24, 48]
