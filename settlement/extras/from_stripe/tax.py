"""Which of a customer's tax ids is the one for invoices, and whether an exemption can be kept."""

from collections.abc import Sequence
from contextlib import suppress

from stdnum.eu.vat import MEMBER_STATES

from settlement.accounts.accounts import Account
from settlement.billing.drafts import Unbillable
from settlement.billing.parties import Customer
from settlement.billing.tax import levy
from settlement.config import Settings
from settlement.extras.from_stripe.objects import NotCarried

EXEMPTIONS = ("exempt", "none", "reverse")

# An account with a tax id counts as a business, so a type that isn't listed is never taken.
VAT_TYPES = (
    "ae_trn", "au_abn", "bh_vat", "bw_vat", "ca_gst_hst", "ch_vat", "ci_vat", "eu_vat", "fo_vat",
    "gb_vat", "ge_vat", "il_vat", "in_gst", "is_vat", "jp_trn", "li_vat", "lk_vat", "ma_vat",
    "md_vat", "mk_vat", "mu_vat", "my_sst", "no_vat", "nz_gst", "om_vat", "sa_vat", "sg_gst",
    "th_vat", "tt_vat", "tw_vat", "tz_vat", "ua_vat", "uz_vat", "za_vat",
)  # fmt: skip
OTHER_TYPES = (
    "ad_nrt", "al_tin", "am_tin", "ao_tin", "ar_cuit", "au_acn", "au_arn", "aw_tin", "az_tin",
    "ba_tin", "bb_tin", "bd_bin", "bf_ifu", "bg_uic", "bj_ifu", "bo_tin", "br_cnpj", "bs_tin",
    "by_tin", "ca_bn", "ca_pst_bc", "ca_pst_mb", "ca_pst_sk", "ca_qst", "cd_nif", "ch_uid",
    "cl_tin", "cm_niu", "cn_tin", "co_nit", "cr_tin", "cv_nif", "cz_dic", "de_stn", "do_rcn",
    "ec_ruc", "eg_tin", "es_cif", "et_tin", "eu_oss_vat", "fr_siren", "fr_siret", "gh_tin",
    "gi_tin", "gn_nif", "hk_br", "hr_oib", "hu_tin", "ic_nif", "id_npwp", "jp_cn", "jp_rn",
    "ke_pin", "kg_tin", "kh_tin", "kr_brn", "kz_bin", "la_tin", "li_uid", "md_cf", "me_pib",
    "mr_nif", "mx_rfc", "my_frp", "my_itn", "mz_nuit", "ng_tin", "no_voec", "np_pan", "nz_bn",
    "pe_ruc", "ph_tin", "pl_nip", "pt_nif", "py_ruc", "ro_tin", "rs_pib", "ru_inn", "sg_uen",
    "si_tin", "sm_coe", "sn_ninea", "sr_fin", "sv_nit", "tj_tin", "tr_tin", "tt_bir", "ug_tin",
    "us_ein", "uy_ruc", "uz_tin", "ve_rif", "vn_tin", "zm_tin", "zw_tin",
)  # fmt: skip

_ONLY_TYPE = {"GB": "gb_vat", "IN": "in_gst"} | {each.upper(): "eu_vat" for each in MEMBER_STATES}


def tax_id(country: str, tax_ids: Sequence[tuple[str, str]]) -> str:
    """In the UK, the EU and India, only a VAT or GST number will do."""
    wanted = [_ONLY_TYPE[country]] if country in _ONLY_TYPE else [*VAT_TYPES, *OTHER_TYPES]
    usable = [(kind, value) for kind, value in tax_ids if kind in wanted]

    def rank(found: tuple[str, str]) -> tuple[bool, bool]:
        kind, value = found
        is_local = country in (kind[:2].upper(), value[:2].upper())
        return not is_local, kind not in VAT_TYPES

    return min(usable, key=rank)[1] if usable else ""


def check_exemption(tax_exempt: str | None, account: Account, settings: Settings) -> None:
    """No account is exempt here, so the seller's own rules must come to no tax."""
    if tax_exempt in (None, "none"):
        return
    if tax_exempt in EXEMPTIONS and (seller := settings.sellers.get(account.seller)):
        customer = Customer(**{name: getattr(account, name) for name in Customer.model_fields})
        with suppress(Unbillable):
            if not any(levy(seller, customer).percents.values()):
                return
    raise NotCarried(
        f"{account.stripe_customer} has tax_exempt as {tax_exempt} at Stripe, but Settlement "
        "would charge it tax; correct its country or tax id there",
        "tax_exempt",
    )
