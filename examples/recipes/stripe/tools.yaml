# Stripe refunds. Give STRIPE_KEY a restricted key, and start the call with the variable `customer_id` only once you know
# who is calling. Stripe reads midcall's Idempotency-Key itself.
defaults:
  profile: plain
  auth: {type: bearer, token: "${STRIPE_KEY}"}
  execution: {timeout_ms: 8000}
tools:
  - name: list_charges
    description: The caller's latest payments. Amounts are in cents
    method: GET
    url: https://api.stripe.com/v1/charges?customer={{customer_id}}&limit=5
    response:
      select: ["$.data[*]['id','amount','currency','description','refunded']"]

  - name: refund
    description: Refund the whole of one payment
    url: https://api.stripe.com/v1/refunds
    effect: once
    identity: [charge]
    undone_by: []
    parameters:
      type: object
      properties:
        charge: {type: string}
        dollars: {type: number, description: "Its amount, to say to the caller"}
      required: [charge, dollars]
    request:
      encoding: form
      body: {reason: requested_by_customer, metadata: {dollars_confirmed: "{dollars}"}}
    response:
      select: [amount, currency, status]
      fail_when: [{path: status, equals: failed}]
    guard:
      at_most: 3
      from:
        charge: {tool: list_charges, path: "$.data[*].id"}
      rules:
        - check: >-
            results.list_charges.exists(list, list.body.data.exists(charge,
              charge.id == args.charge && charge.currency == 'usd' && charge.amount <= 10000
              && double(charge.amount) / 100.0 == double(args.dollars)))
          message: Only a whole payment of up to 100 US dollars can be refunded by phone. Offer a call back.
      confirm: Shall I refund your payment of {dollars} dollars?
