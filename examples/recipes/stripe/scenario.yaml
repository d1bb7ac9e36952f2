tools: tools.yaml
env: {STRIPE_KEY: not-a-real-key}
call: {vars: {customer_id: cus_1}}
steps:
  - invoke: list_charges
    turn: 1
    answer:
      body:
        data:
          - {id: ch_small, amount: 4500, currency: usd, description: Deposit, refunded: false, receipt_url: kept-back}
          - {id: ch_large, amount: 90000, currency: usd, description: Treatment, refunded: false}
    expect:
      requests: [{path: /v1/charges, query: {customer: cus_1}}]
      output: {data: [{id: ch_small, receipt_url: null}, {id: ch_large}]}

  - about: another customer's payment is not refunded
    invoke: refund
    turn: 2
    arguments: {charge: ch_other, dollars: 45}
    expect: {error: not_allowed, requests: []}

  - about: nor is a large one
    invoke: refund
    turn: 3
    arguments: {charge: ch_large, dollars: 900}
    expect: {error: not_allowed, requests: []}

  - invoke: refund
    turn: 4
    arguments: &deposit {charge: ch_small, dollars: 45}
    expect: {error: needs_confirmation, requests: []}

  - invoke: refund
    turn: 5
    arguments: *deposit
    answer:
      body: {id: re_1, amount: 4500, currency: usd, status: succeeded}
    expect:
      requests:
        - {path: /v1/refunds, body: "charge=ch_small&metadata%5Bdollars_confirmed%5D=45&reason=requested_by_customer"}

  - about: asking again refunds nothing more
    invoke: refund
    turn: 6
    arguments: *deposit
    expect: {replayed: true, requests: []}
