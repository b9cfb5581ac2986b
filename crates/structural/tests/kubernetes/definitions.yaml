roots:
- {}
- {type: string}
- {type: object, nullable: true}
- {type: object, additionalProperties: {type: string}}
- {type: object, properties: {metadata: {type: object, properties: {labels: {type: object}}}}}
- {type: object, properties: {metadata: {type: object, properties: {name: {type: string, default: a}}}}}
- {type: object, properties: {kind: {type: integer}}}
- {type: object, anyOf: [{properties: {a: {minimum: 1}}}]}
- {type: object, x-kubernetes-validations: [{rule: self.metadata.name.size() < 9 && self.kind != ''}]}
- {type: object, x-kubernetes-validations: [{rule: self.metadata.labels.size() < 9}]}

# Each is the schema of `spec`.
fields:
- {}
- {type: text}
- {type: array}
- {type: array, items: {}, uniqueItems: true}
- {type: object, properties: {a: {type: string}}, additionalProperties: false}
- {type: object, x-kubernetes-preserve-unknown-fields: false}
- {type: object, x-kubernetes-embedded-resource: true}
- {type: string, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
- {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
- {x-kubernetes-int-or-string: true, allOf: [{anyOf: [{type: integer}, {type: string}]}]}
- {type: string, oneOf: [{type: string, description: a, nullable: true}]}
- {type: string, default: 1}
- {type: string, default: a, enum: [b]}
- {type: object, default: {a: x, b: x}, properties: {a: {type: string, minLength: 2}}}
- {type: integer, default: 1, x-kubernetes-validations: [{rule: self > 1}]}
- {type: string, x-kubernetes-list-type: set, x-kubernetes-map-type: whole}
- {type: array, items: {type: object}, x-kubernetes-list-type: set}
- {type: array, items: {type: string}, x-kubernetes-list-type: map}
- {type: array, items: {type: object}, x-kubernetes-list-map-keys: [a]}
- {type: array, items: {type: object}, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a]}
- type: array
  x-kubernetes-list-type: map
  x-kubernetes-list-map-keys: [a]
  items: {type: object, properties: {a: {type: object, nullable: true}}}
- {type: array, maxItems: 5, items: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}}
- {type: array, items: {type: string, x-kubernetes-validations: [{rule: self.contains('a')}]}}
- {type: array, maxItems: 400, items: {type: string, x-kubernetes-validations: [{rule: self.contains('a')}]}}
- {type: array, items: {type: integer, x-kubernetes-validations: [{rule: self > 1}]}}

ruled:
  type: object
  properties:
    count: {type: integer}
    text: {type: string}
    texts: {type: array, items: {type: string}}
    few: {type: array, maxItems: 3000, items: {type: string, maxLength: 50}}
    tags: {type: object, maxProperties: 9, additionalProperties: {type: string}}
    free: {x-kubernetes-preserve-unknown-fields: true}
rules:
- ''
- self.count
- self.cuont > 1
- self.free == 1
- other > 1
- self.count == 'a'
- self.text.startsWith(1)
- self.text.nothing()
- self.text.size > 1
- self.text.matches('(')
- duration('1 day') > duration('1s')
- self.texts.all(a, a.contains('x'))
- self.texts.all(a, a == 'x')
- self.few.all(a, self.few.exists_one(b, a == b))
- self.few.all(a, a.matches('^[a-z]+$'))
- self.few.map(a, a + a).all(a, a in self.few)
- self.tags.all(key, key.matches('^[a-z]+$') && self.tags[key].size() < 9)
- self.text.split('.').all(part, part != '')
- {rule: "true ||\nfalse"}
- {rule: 'true', reason: Because}
- {rule: 'true', fieldPath: .absent}
- {rule: 'true', fieldPath: ".tags['a.b']"}
- {rule: 'true', optionalOldSelf: true}
- {rule: 'true', messageExpression: self.count}
- {rule: 'true', messageExpression: self.absent}
