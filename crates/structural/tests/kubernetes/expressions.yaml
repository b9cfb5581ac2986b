schema:
  type: object
  properties:
    count: {type: integer}
    ratio: {type: number}
    text: {type: string, maxLength: 20}
    absent: {type: string, maxLength: 20}
    nothing: {type: string, nullable: true}
    namespace: {type: string, maxLength: 20}
    x-y.z: {type: integer}
    port: {x-kubernetes-int-or-string: true}
    data: {type: string, format: byte}
    day: {type: string, format: date}
    time: {type: string, format: date-time}
    wait: {type: string, format: duration}
    numbers: {type: array, maxItems: 9, items: {type: integer}}
    set: {type: array, maxItems: 9, x-kubernetes-list-type: set, items: {type: string, maxLength: 9}}
    tags: {type: object, maxProperties: 9, additionalProperties: {type: string, maxLength: 9}}
    blocks: {type: array, maxItems: 9, items: {type: object, properties: {size: {type: integer}}}}

value:
  count: 3
  ratio: 2
  text: Héllo wörld 42
  nothing: null
  namespace: team
  x-y.z: 1
  port: 80%
  data: aGk=
  day: '2024-02-29'
  time: '2024-02-29T10:30:00+01:00'
  wait: 1h30m
  numbers: [3, 1, 2, 1]
  set: [b, a]
  tags: {a-b: x, c: z}
  blocks: [{size: 2}, {}, {size: 1}]

hold:
- self.ratio / 4.0 == 0.5 && self.count / 2 == 1 && self.count > self.ratio
- '!has(self.absent) && !has(self.nothing) && has(self.tags.c) && !has(self.tags.d)'
- self.__namespace__ == 'team' && self.namespace == 'team' && self.x__dash__y__dot__z == 1
- "type(self.port) == string ? self.port.endsWith('%') : self.port > 0"
- self.absent == 'a' || true
- self.data == b'hi' && string(self.data) == 'hi'
- self.day < self.time && self.time.getHours() == 9 && self.time.getHours('Europe/Paris') == 10
- self.wait == duration('90m') && self.time - self.day > self.wait && self.wait.getMinutes() == 90
- self.time + self.wait == timestamp('2024-02-29T11:00:00Z')
- self.text.size() == 14 && self.text.charAt(1) == 'é' && self.text.indexOf('w') == 6
- self.text.lowerAscii().split(' ')[0].replace('l', 'L', 1).substring(1).trim() == 'éLlo'
- self.text.matches('\\d+$') && !matches(self.text, '^\\w+ ') && self.text.find('[0-9]+') == '42'
- self.text.findAll('l+') == ['ll', 'l'] && self.text.findAll('l', 1).size() == 1
- "'%s has %d at %.1f'.format([self.namespace, self.count, self.ratio]) == 'team has 3 at 2.0'"
- strings.quote('a') == '"a"' && self.set.join('-') == 'b-a' && int('7') == 7 && double(self.count) == 3.0
- self.set == ['a', 'b'] && self.numbers != [1, 1, 2, 3] && 'a' in self.set && self.set[0] == 'b'
- self.set.all(item, item.size() == 1) && (self.set + ['c']).size() == 3 && self.set.min() == 'a'
- self.numbers.sum() == 7 && self.numbers.max() == 3 && !self.numbers.isSorted()
- self.numbers.indexOf(1) == 1 && self.numbers.lastIndexOf(1) == 3 && self.numbers.indexOf(9) == -1
- self.blocks.filter(block, has(block.size))[1].size == 1
- self.numbers.exists_one(number, number == 3) && self.numbers.map(number, number > 1, number * 2) == [6, 4]
- sets.contains(self.numbers, [1, 2]) && sets.equivalent(self.set, ['a', 'b']) && !sets.intersects([1], [2])
- self.tags.all(key, value, key != value) && self.numbers.exists(index, number, index == number)
- "self.tags.transformMap(key, value, value + value) == {'a-b': 'xx', 'c': 'zz'}"
- self.numbers.transformList(index, number, index + number) == [3, 2, 4, 4]
- self.?absent.orValue('none') == 'none' && self.tags[?'c'].value() == 'z' && self.?count.hasValue()
- self.blocks[?0].size.optMap(size, size + 1) == optional.of(3) && [?self.?absent].size() == 0
- self.?absent.or(optional.of('a')).value() == 'a' && !optional.none().hasValue()
- self.numbers.first().value() == 3 && self.numbers.last() == optional.of(1)
- optional.unwrap([self.?absent, self.?text]).size() == 1 && [self.?absent].unwrapOpt().size() == 0
- isURL('https://example.com') && !isURL('example.com') && url('/a b').getEscapedPath() == '/a%20b'
- url('HTTPS://u@[::1]:80/a').getHostname() == '::1' && url('https://a:80/').getPort() == '80'
- url('https://a/?k=1&k=a+b').getQuery()['k'] == ['1', 'a b'] && url('https://a:1').getHost() == 'a:1'
- cidr('10.0.0.0/8').containsIP('10.1.2.3') && ip('::1').isLoopback() && !isIP('010.0.0.1')
- cidr('10.1.0.0/8').masked() == cidr('10.0.0.0/8') && cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16')
- quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').add(quantity('0.5')) == quantity('1')
- quantity('2k').sub(1).asInteger() == 1999 && quantity('1e-1').asApproximateFloat() == 0.1 && !isQuantity('1K')
- semver('1.2.3-rc.1').isLessThan(semver('1.2.3')) && semver('v01.2', true).minor() == 2 && !isSemver('v1')
- "!format.dns1123Label().validate('a-b').hasValue() && format.named('uuid').value().validate('x').hasValue()"
- format.dns1123Label().validate('a.b').value() == ['must not contain dots']

fail:
- self.count == 4
- self.absent == 'a'
- self.tags['d'] == 'a'
- self.numbers[9] == 1
- 1 / (self.count - 3) == 1
- 1 % (self.count - 3) == 1
- 9223372036854775807 + self.count > 0
- self.port > 1
- self.numbers.filter(number, number > 9).max() == 1
- url(self.text).getHost() == ''
- quantity('0.5').asInteger() == 0
- self.?absent.value() == ''
