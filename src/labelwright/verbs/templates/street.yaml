classes:
  - {name: person, aliases: [pedestrian, people]}
  - {name: car, parent: vehicle, aliases: [van]}
  - {name: truck, parent: vehicle, aliases: [lorry]}
  - {name: bus, parent: vehicle}
  - {name: bicycle, parent: two-wheeler, aliases: [bike]}
  - {name: motorcycle, parent: two-wheeler, aliases: [motorbike, motor]}
  - traffic light
