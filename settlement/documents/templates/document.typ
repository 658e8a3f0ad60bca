// An invoice or a credit note. Everything in `doc` is finished text: see docs/documents.md.
#let doc = json(bytes(sys.inputs.document))

#let accent = rgb("#1d3b5c")
#let ink = rgb("#1b1f24")
#let muted = rgb("#5d6774")
#let wash = rgb("#eff3f8")
#let hairline = 0.5pt + rgb("#d7dde5")

// A place to break a line. Unlike a zero-width space, it leaves nothing in copied text.
#let gap = box()

// Users' text. A word that is wider than `width` breaks at its @, or failing that anywhere.
#let wrap(words, width) = {
  let might-overflow(word) = word.len() * 12pt > width
  if not words.split(" ").any(might-overflow) { return words }
  context words.split(" ").map(word => {
    let overflows = might-overflow(word) and measure(word).width > width
    if not overflows { return word }
    let halves = word.split("@")
    let halves-fit = halves.all(half => measure(half + "@").width <= width)
    if halves-fit { halves.join("@" + gap) } else { word.clusters().join(gap) }
  }).join(" ")
}

#let caption(body) = text(size: 8pt, weight: "bold", fill: muted, body)

#let party(heading, who) = {
  caption(heading)
  block(above: 8pt, below: 7pt, text(size: 10pt, weight: "bold", wrap(who.name, 50mm)))
  let lines = (..who.address, who.email, who.tax_id).filter(line => line != "")
  lines.map(line => wrap(line, 50mm)).join(linebreak())
}

#set document(title: doc.title + " " + doc.number, author: doc.seller.name)
#set text(font: "Noto Sans", size: 9pt, fill: ink, lang: "en", region: "gb")
#set par(leading: 0.7em)
#set page(
  paper: "a4",
  margin: (x: 18mm, top: 20mm, bottom: 24mm),
  background: place(top, rect(width: 100%, height: 3mm, fill: accent)),
  footer: {
    set text(size: 8pt, fill: muted)
    block(below: 7pt, line(length: 100%, stroke: hairline))
    [#doc.title #doc.number #h(1fr) Page #context counter(page).display("1 of 1", both: true)]
  },
)

#grid(
  columns: (1fr, 70mm),
  column-gutter: 8mm,
  align: (left, right),
  text(size: 15pt, weight: "bold", fill: accent, wrap(doc.seller.name, 96mm)),
  {
    text(size: 22pt, weight: "bold", doc.title)
    block(above: 10pt, text(size: 10.5pt, fill: muted, wrap(doc.number, 70mm)))
  },
)

#v(10mm)

#grid(
  columns: (50mm, 50mm, 1fr),
  column-gutter: 6mm,
  party("From", doc.seller),
  party(if doc.kind == "invoice" { "Bill to" } else { "Credit to" }, doc.customer),
  grid(
    columns: (26mm, 1fr),
    row-gutter: 7pt,
    align: (left, right),
    ..doc.facts.map(fact => (text(fill: muted, fact.label), wrap(fact.value, 36mm))).flatten(),
  ),
)

#v(9mm)

// Each column is a heading, a width, and the cell that it shows for a line.
#let columns = (
  ("Description", 1fr, line => {
    wrap(line.description, 50mm)
    if line.working != "" {
      block(above: 6pt, text(size: 8pt, fill: muted, wrap(line.working, 50mm)))
    }
  }),
  ..if doc.sac != "" { (("SAC", 18mm, _ => wrap(doc.sac, 13mm)),) },
  ("Quantity", 26mm, line => wrap(line.quantity, 21mm)),
  ("Unit price", 27mm, line => if line.unit_price == "" [–] else { wrap(line.unit_price, 22mm) }),
  ..if doc.tax_rate != "" { ((doc.tax_name, auto, _ => doc.tax_rate),) },
  ("Net amount", auto, line => line.amount),
)

#table(
  columns: columns.map(((_, width, _)) => width),
  align: (x, _) => if x == 0 { left } else { right },
  inset: (x: 7pt, y: 8pt),
  stroke: (bottom: hairline, rest: none),
  fill: (_, y) => if y == 0 { wash },
  table.header(..columns.map(((heading, ..)) => caption(heading))),
  ..doc.lines.map(line => columns.map(((.., cell)) => {
    // Keep a row on one page, unless it might be taller than a page.
    table.cell(breakable: line.description.len() + line.working.len() > 600, cell(line))
  })).flatten(),
)

#let total(entry, ..style) = {
  let weight = if entry.strong { "bold" } else { "regular" }
  (wrap(entry.label, 40mm), entry.value).map(cell => text(weight: weight, ..style, cell))
}

#block(above: 5mm, breakable: json.encode((doc.totals, doc.notes)).len() > 2000, grid(
  columns: (1fr, 82mm),
  column-gutter: 10mm,
  inset: (x, _) => if x == 0 { (left: 7pt, top: 5pt) } else { 0pt },
  {
    set text(size: 8.5pt, fill: muted)
    for note in doc.notes { par(text(fill: ink, wrap(note, 78mm))) }
    if doc.missing_glyphs { par[Boxes stand for characters that our fonts cannot show.] }
    if doc.kind == "invoice" and doc.settled_by == "payment" and not doc.is_paid {
      par[We take payment from your saved payment method.]
    }
    par[Questions? Write to #wrap(doc.seller.email, 78mm).]
  },
  {
    set grid(columns: (1fr, auto), align: (left, right), inset: (x: 7pt, y: 5pt))
    grid(..doc.totals.map(total).flatten())
    block(above: 6pt, fill: accent, radius: 2pt, inset: (y: 5pt), grid(
      ..total(doc.outcome, size: 11pt, fill: white),
    ))
  },
))
