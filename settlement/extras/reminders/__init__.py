"""Chase overdue invoices, with one mail to each customer for all that they owe."""

from typing import Any

from settlement.plugins import hookimpl


@hookimpl
async def chase(sql: Any, bill: Any, settings: Any) -> None:
    from settlement.extras.reminders.schedule import remind_if_due

    await remind_if_due(sql, bill, settings.payments.reminder_days)


@hookimpl
async def word_reminder(sql: Any, message: Any) -> Any:
    from settlement.extras.reminders.letter import with_all_overdue

    return await with_all_overdue(sql, message)
