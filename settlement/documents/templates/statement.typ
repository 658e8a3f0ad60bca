// A customer's statement. Everything in `doc` is finished text: see docs/documents.md.
#let doc = json(bytes(sys.inputs.document))

#let accent = rgb("#1d3b5c")
#let muted = rgb("#5d6774")
#let caption(body) = text(size: 8pt, weight: "bold", fill: muted, body)
// A long word may break anywhere, so that it stays in its column. An empty box allows that, and
// unlike a zero-width space it leaves nothing in copied text.
#let wrap(words) = words.split(" ").map(word => {
  if word.len() > 22 { word.clusters().join(box()) } else { word }
}).join(" ")
#let party(heading, who) = {
  caption(heading)
  block(above: 8pt, below: 7pt, text(size: 10pt, weight: "bold", wrap(who.name)))
  (..who.address, who.tax_id).map(wrap).join(linebreak())
}

#set document(title: "Statement for " + doc.customer.name, author: doc.seller.name)
#set text(font: "Noto Sans", size: 9pt, fill: rgb("#1b1f24"), lang: "en", region: "gb")
#set page(
  paper: "a4",
  margin: (x: 18mm, top: 20mm, bottom: 24mm),
  background: place(top, rect(width: 100%, height: 3mm, fill: accent)),
  footer: text(size: 8pt, fill: muted)[
    Statement, #doc.day #h(1fr) Page #context counter(page).display("1 of 1", both: true)
  ],
)

#grid(
  columns: (1fr, 70mm),
  align: (left, right),
  text(size: 15pt, weight: "bold", fill: accent, wrap(doc.seller.name)),
  [#text(size: 22pt, weight: "bold")[Statement] \ #text(fill: muted)[#wrap(doc.account), #doc.day]],
)
#v(10mm)
#grid(columns: (60mm, 60mm), column-gutter: 6mm, party("From", doc.seller), party("To", doc.customer))

#for each in doc.currencies {
  v(8mm)
  table(
    columns: (24mm, 1fr, 56mm, auto, auto),
    align: (x, _) => if x < 3 { left } else { right },
    inset: 7pt,
    stroke: (bottom: 0.5pt + rgb("#d7dde5"), rest: none),
    fill: (_, y) => if y == 0 { rgb("#eff3f8") },
    table.header(..("Date", "What", "Reference", "Amount", "Balance").map(caption)),
    ..each.rows.flatten().map(wrap),
  )
  align(right, block(width: 82mm, fill: accent, radius: 2pt, inset: 10pt, {
    text(size: 11pt, weight: "bold", fill: white)[#each.label #h(1fr) #each.value]
  }))
}
#v(6mm)
#if doc.currencies == () [Nothing has been invoiced yet. #parbreak()]
#if doc.bank_details != () [
  To pay by bank transfer, please quote the invoice number. \
  #doc.bank_details.map(wrap).join(linebreak()) #parbreak()
]
Questions? Write to #doc.seller.email.
