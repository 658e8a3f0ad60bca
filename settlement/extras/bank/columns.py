"""What banks in Britain, India and Europe call the columns of a statement."""

from collections.abc import Mapping

from settlement.importing.cells import key
from settlement.importing.layout import Layout, Place

# The likeliest name comes first, because a statement often has several dates and several texts.
COLUMNS = {
    "date": """transaction_date txn_date tran_date trans_date payment_date booking_date posting_date
        posted_date post_date completed_date date_completed buchungstag buchungsdatum buchung datum
        boekdatum date_opération date_comptable fecha fecha_operación data_contabile data
        value_date value_dt valutadatum wertstellung""",
    "amount": """transaction_amount amount_received value betrag umsatz bedrag montant importe
        importo""",
    "reference": """payment_reference description transaction_description narration narrative
        particulars remarks transaction_remarks details transaction_details memo counter_party name
        payer payer_name verwendungszweck buchungstext beguenstigter_zahlungspflichtiger
        begünstigter_auftraggeber auftraggeber_empfänger zahlungspflichtiger naam_omschrijving
        omschrijving mededelingen libellé concepto descrizione causale""",
    "*paid_in": """money_in credit credits credit_amount credit_amt cr deposit deposits deposit_amt
        deposit_amount in haben crédit entrate""",
    "*paid_out": """money_out debit debits debit_amount debit_amt dr withdrawal withdrawals
        withdrawal_amt withdrawal_amount out soll débit uscite""",
    "*direction": "dr_cr cr_dr debit_credit credit_debit af_bij soll_haben s_h",
    "*type": "transaction_type",
    "*balance": "closing_balance running_balance bal saldo solde kontostand saldo_na_mutatie",
    "*id": """transaction_id txn_id tran_id fitid unique_id bank_id bank_reference utr utr_number
        utr_no chq_ref_no ref_no ref_no_cheque_no""",
    "*status": "state info",
    "*currency": "payment_currency währung waehrung devise divisa",
    "*invoice": "invoice_number invoice_no invoices",
    "*account": "account_id customer_id customer",
    "*withheld": "tds tds_amount tds_deducted tax_withheld withholding_tax",
}


def place(layout: Layout, names: Mapping[str, list[str]], keys: list[str]) -> None:
    """Every text is part of the reference. Any other column is the first that has its name."""
    taken = {place.index for places in layout.places.values() for place in places}
    for column, aliases in names.items():
        found = [keys.index(name) for name in map(key, aliases) if name in keys]
        if places := [Place(index) for index in dict.fromkeys(found) if index not in taken]:
            layout.places[column] = places if column == "reference" else places[:1]
    # Where the balance has marks too, the amount's are those that follow it.
    if (marks := layout.places.get("direction")) and (amount := layout.places.get("amount")):
        after = amount[0].index + 1
        if keys[after : after + 1] == [keys[marks[0].index]]:
            layout.places["direction"] = [Place(after)]
