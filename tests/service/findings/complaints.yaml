# Complaints about a shop's assistant, written and labelled by a model.
refund:
  - It could not refund my order, which is all I wanted.
  - I asked for a refund and was told to contact support.
  - No way to get my money back for the damaged boots.
  - Still no refund. I just want my money back.
  - The assistant says refunds are not something it can do.
  - It found the order but refunding it was impossible.
  - I wanted a refund for the jacket, not a list of orders.
  - Won't reimburse me for an order that never came.
  - Asked twice about being refunded and got the order status again.
  - Nobody can refund a broken item here?
address:
  - It cannot change the delivery address on my order.
  - I moved house and it won't update my address.
  - The address is wrong and there is no way to correct it.
  - I need the parcel sent to my office, but it can't edit addresses.
  - Changing the shipping address should be simple.
  - It showed my old address and then said it can't be changed.
  - No option to redirect the order to a new address.
  - I asked to ship it somewhere else and got nowhere.
slow:
  - Far too slow, I waited ages for a simple answer.
  - The reply was slow even though the order was found.
  - It took forever to list my orders.
  - Slow. I was waiting a whole minute.
  - Very slow lookup for one order.
  - I waited and waited, so slow.
  - Painfully slow search.
arrival:
  - It gave me a status but no estimated arrival date.
  - I still don't know what date my parcel arrives.
  - Says shipped, but when will it arrive?
  - No delivery date in the answer, just the carrier.
  - The order status is useless without an arrival estimate.
  - I asked when the jacket arrives and it only repeated that it shipped.
  - It can't tell me the expected date of the order.
  - When does it arrive? It never said.
currency:
  - The prices have no currency, are these dollars or euros?
  - It showed a total of 4999 with no currency.
  - The order total looks like cents, confusing price.
  - Price given as a bare number.
  - I can't tell which currency the order is in.
  - The prices are a hundred times too high.
assorted:
  - The tone was rude.
  - It answered in English though I wrote in Dutch.
  - A wall of text on my phone.
  - It listed another customer's order.
  - Too many emoji.
