# Stored before the schema was tightened.
stored:
  spec:
    zone: a
    short: too long
    even: 1
    block: {odd: 2, other: 1}
    set: [a, b]
    list: [too long]
    ports: [{name: a, number: 0}, {name: b, number: 5}]

schema:
  type: object
  properties:
    spec:
      type: object
      properties:
        zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]}
        short: {type: string, maxLength: 3}
        even: {type: integer, x-kubernetes-validations: [{rule: self % 2 == 0}]}
        late:
          type: integer
          x-kubernetes-validations: [{rule: oldSelf.hasValue() || self > 5, optionalOldSelf: true}]
        block:
          type: object
          required: [absent]
          properties: {odd: {type: integer}, other: {type: integer}, absent: {type: integer}}
          x-kubernetes-validations: [{rule: self.odd % 2 == 1}]
        set:
          type: array
          maxItems: 9
          items: {type: string}
          x-kubernetes-list-type: set
          x-kubernetes-validations: [{rule: self == oldSelf}]
        list: {type: array, maxItems: 9, items: {type: string, x-kubernetes-validations: [{rule: self.size() < 3}]}}
        ports:
          type: array
          maxItems: 9
          x-kubernetes-list-type: map
          x-kubernetes-list-map-keys: [name]
          items:
            type: object
            required: [name]
            properties:
              name: {type: string}
              number: {type: integer, minimum: 1, x-kubernetes-validations: [{rule: self >= oldSelf}]}
    status:
      type: object
      properties: {phase: {type: string, minLength: 2}}

updates:
- metadata: {labels: {a: b}}
- metadata: {labels: {a: '-'}}
- spec: {zone: b}
- spec: {zone: null}
- spec: {short: still too long}
- spec: {even: 3}
- spec: {late: 1}
- spec: {late: 6}
- spec: {block: {other: 2}}
- spec: {block: {absent: 2}}
- spec: {set: [b, a]}
- spec: {set: [b, c]}
- spec: {list: [too long, a]}
- spec: {ports: [{name: b, number: 5}, {name: a, number: 0}]}
- spec: {ports: [{name: b, number: 4}, {name: c, number: 0}]}
- status: {phase: a}
- status: {phase: up}
