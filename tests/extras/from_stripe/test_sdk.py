"""Our reading of Stripe Billing, held to the installed SDK's types. A new value fails here."""

import re
from datetime import date
from zoneinfo import ZoneInfo

import pytest
import stripe
import stripe.params
import stripe.params.billing
from pydantic import BaseModel

from providers.sandbox import billing_examples as examples
from providers.sandbox.stripe_billing import OPERATIONS
from settlement.extras.from_stripe import contracts, discounts, objects, overlap, plans, tax


def values(kind, name):
    literal = re.search(r"Literal\[(.*?)\]", str(kind.__annotations__[name]))[1]
    return set(re.findall(r"\w+", literal))


@pytest.mark.parametrize(
    ("kind", "name", "handled", "left_out"),
    [
        (
            stripe.Subscription,
            "status",
            {*contracts.CARRIED, *objects.OVER},
            "incomplete paused unpaid",
        ),
        (stripe.Subscription, "collection_method", contracts.COLLECTIONS, ""),
        (
            stripe.Subscription.TrialSettings.EndBehavior,
            "missing_payment_method",
            {"create_invoice"},
            "cancel pause",
        ),
        (stripe.Price.Recurring, "interval", {unit for unit, _ in plans.INTERVALS}, "day week"),
        (stripe.Price.Recurring, "usage_type", {"licensed", "metered"}, ""),
        (stripe.Price, "billing_scheme", {"per_unit", "tiered"}, ""),
        (stripe.Price, "tiers_mode", plans.TIERS_MODES, ""),
        (stripe.Price, "tax_behavior", plans.TAX_BEHAVIORS, ""),
        (stripe.Price.TransformQuantity, "round", {"up", "down"}, ""),
        (stripe.billing.Meter.DefaultAggregation, "formula", plans.AGGREGATES, ""),
        (stripe.Coupon, "duration", discounts.DURATIONS, ""),
        (stripe.Discount.Source, "type", {"coupon"}, ""),
        (stripe.Customer, "tax_exempt", tax.EXEMPTIONS, ""),
        (stripe.Invoice, "status", {"open", "draft"}, "paid uncollectible void"),
        (
            stripe.TaxId,
            "type",
            {*tax.VAT_TYPES, *tax.OTHER_TYPES},
            "au_wpn br_cpf fr_spi is_kt it_cf ru_kpp unknown",  # No sign of a business.
        ),
    ],
)
def test_every_value_is_accounted_for(kind, name, handled, left_out):
    assert values(kind, name) == {*handled, *left_out.split()}


def shapes_within(kind):
    for name, member in vars(kind).items():
        if isinstance(member, type) and issubclass(member, stripe.StripeObject) and name[0] != "_":
            yield name, member
            yield from shapes_within(member)


def test_every_field_that_we_read_is_the_sdks():
    sdk = {
        "Meter": stripe.billing.Meter,
        "Subscription": stripe.Subscription,
        "Leftover": stripe.billing.CreditGrant,
    }
    for kind in (
        stripe.billing.Meter,
        stripe.Coupon,
        stripe.Discount,
        stripe.Subscription,
        stripe.Price,
    ):
        sdk = dict(shapes_within(kind)) | sdk
    ours = [e for e in vars(objects).values() if getattr(e, "__module__", "") == objects.__name__]
    models = [each for each in ours if isinstance(each, type) and issubclass(each, BaseModel)]
    assert len(models) > 15
    for model in models:
        theirs = sdk.get(model.__name__) or getattr(stripe, model.__name__)
        assert set(model.model_fields) <= set(theirs.__annotations__), model


def test_every_field_of_a_subscription_is_read_or_cannot_change_an_amount():
    harmless = """OBJECT_NAME application automatic_tax billing_cycle_anchor
        billing_cycle_anchor_config billing_mode canceled_at cancellation_details
        collection_details created customer_account description ended_at invoice_settings
        latest_invoice livemode metadata next_pending_invoice_item_invoice object payment_settings
        pending_invoice_item_interval pending_setup_intent presentment_details status_details
        test_clock trial_start"""
    unread = stripe.Subscription.__annotations__.keys() - objects.Subscription.model_fields.keys()
    assert unread == set(harmless.split())


def test_the_sandbox_takes_only_parameters_that_the_sdk_knows():
    sdk = stripe.params
    params = {
        "list_subscriptions": sdk.SubscriptionListParams,
        "list_items": sdk.SubscriptionItemListParams,
        "price": sdk.PriceRetrieveParams,
        "coupon": sdk.CouponRetrieveParams,
        "meter": sdk.billing.MeterRetrieveParams,
        "list_invoices": sdk.InvoiceListParams,
        "list_invoice_items": sdk.InvoiceItemListParams,
        "list_schedules": sdk.SubscriptionScheduleListParams,
        "list_credit_grants": sdk.billing.CreditGrantListParams,
        "preview_invoice": sdk.InvoiceCreatePreviewParams,
        "update_subscription": sdk.SubscriptionUpdateParams,
        "cancel_subscription": sdk.SubscriptionCancelParams,
    }
    for operation, (_, _, names) in OPERATIONS.items():
        assert names <= set(params[operation].__annotations__)


def test_a_status_that_is_new_to_us_counts_as_live_and_a_tax_id_is_not_taken():
    item, period = examples.item(examples.price("team", 100)), ("2026-01-01", "2026-02-01")
    novel = examples.subscription("a", item, period=period, status="a_new_status")
    own = objects.Subscription.model_validate(novel)
    assert overlap.last_day_at_stripe(own, ZoneInfo("UTC")) == date.max
    assert tax.tax_id("BR", [("br_new", "1"), ("br_cpf", "2")]) == ""
    assert tax.tax_id("CH", [("eu_vat", "DE1"), ("ch_uid", "1"), ("ch_vat", "2")]) == "2"
