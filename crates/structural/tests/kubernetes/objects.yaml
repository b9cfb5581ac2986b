schema:
  type: object
  properties:
    spec:
      type: object
      properties:
        text: {type: string, minLength: 2, maxLength: 4, pattern: '^\w+$'}
        tier: {type: string, enum: [a, b], default: a}
        maybe: {type: string, nullable: true, default: x}
        count: {type: integer, minimum: 1, maximum: 2000000, exclusiveMaximum: true, multipleOf: 2}
        small: {type: integer, format: int32}
        ratio: {type: number, minimum: 0.5, maximum: 2000000}
        port: {x-kubernetes-int-or-string: true}
        time: {type: string, format: date-time}
        net: {type: string, format: cidr}
        list: {type: array, minItems: 1, maxItems: 2, items: {type: string}}
        set: {type: array, x-kubernetes-list-type: set, items: {type: integer}}
        tags: {type: object, minProperties: 1, maxProperties: 2, additionalProperties: {type: string}}
        free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {closed: {type: object}}}
        inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
        either:
          type: object
          properties: {a: {type: integer}, b: {type: integer}}
          oneOf: [{required: [a]}, {required: [b]}]
        bounded: {type: integer, anyOf: [{maximum: 1}, {minimum: 5}], allOf: [{minimum: 0}, {maximum: 9}], not: {enum: [7]}}
        ports:
          type: array
          x-kubernetes-list-type: map
          x-kubernetes-list-map-keys: [name]
          items:
            type: object
            required: [name]
            properties: {name: {type: string}, protocol: {type: string, default: TCP}}
        range:
          type: object
          properties:
            low: {type: integer}
            high: {type: integer}
            notes: {type: object, additionalProperties: {type: integer, x-kubernetes-validations: [{rule: self > 0}]}}
          x-kubernetes-validations:
          - {rule: self.low <= self.high, messageExpression: '"low is above %d".format([self.high])', fieldPath: .low}
          - {rule: self.low != 3, message: not three, reason: FieldValueForbidden, fieldPath: ".notes['a.b']"}
          - {rule: self.low != 4, reason: FieldValueRequired, messageExpression: "''"}
          - {rule: self.low != 5, reason: FieldValueDuplicate}

creates:
- spec: {}
- spec: {tier: null, maybe: null, text: null, extra: 1, free: {kept: {a: null}, closed: {gone: 1}}, ports: [{name: a}]}
- spec: {text: a}
- spec: {text: abcde}
- spec: {text: "é\n"}
- spec: {text: 1, count: '1', list: {}, tags: [], port: true}
- spec: {tier: c}
- spec: {count: 0, ratio: 0.25}
- spec: {count: 2000000, ratio: 2000000.5}
- spec: {count: 3, ratio: 2000001, port: http}
- spec: {small: 1.5}
- spec: {small: 3000000000}
- spec: {time: '2024-01-01', net: 10.0.0.0}
- spec: {time: '2024-01-01T00:00:00Z', net: 10.0.0.0/8, port: 80}
- spec: {list: [], tags: {}}
- spec: {list: [a, b, null], tags: {a: x, b: x, c.d: 1}}
- spec: {set: [1, 2, 1, 1, 2], ports: [{name: a}, {name: a}]}
- spec: {ports: [{}]}
- spec: {inner: {}}
- spec: {inner: {apiVersion: a/b/c, kind: a_b, metadata: {name: a/b, labels: {'a b': x}}}}
- spec: {inner: {apiVersion: v1, kind: A, metadata: {name: a, other: 1, labels: {}}, more: 1}}
- spec: {either: {}}
- spec: {either: {a: 1, b: 1}}
- spec: {bounded: 3}
- spec: {bounded: 7}
- spec: {bounded: 10}
- spec: {range: {low: 2, high: 1, notes: {a.b: 0}}}
- spec: {range: {low: 3, high: 9}}
- spec: {range: {low: 4, high: 9}}
- spec: {range: {low: 5, high: 9}}
- spec: {range: {low: 1}}
- metadata: {name: A_b}
- metadata: {labels: {'': a, a/b/c: '-', /a: b}, annotations: {'a b': c}}
- metadata: {finalizers: [orphan, foregroundDeletion, 'a b']}
- metadata: {ownerReferences: [{}]}
