"""The text of a page."""

from nodeward.model.links import Links
from nodeward.model.pages import PageText
from nodeward.model.wording import one_line
from nodeward.policies.notifications.paging import PageUpdate
from nodeward.views.sentences import text, title


def page_text(cluster: str, update: PageUpdate, links: Links) -> PageText:
    needs, is_one = update.needs, update.count == 1
    titles = [title(need.title) for need in needs]
    details = [one_line(f"{title(n.title)}. {text(n.reason)}", 2000) for n in needs]
    summary = f"{update.count} problems need a person: {'; '.join(titles[:3])}; ..."
    if update.count <= 3:
        summary = "; ".join(titles)
    if update.page.is_storm:
        details.append("This page is for all of them. `nodeward status` has the current list.")
    return PageText(
        cluster,
        update.page.urgent,
        one_line(f"[{cluster}] {summary}", 1000),
        details,
        [need.node for need in needs if need.node],
        links.page(cluster, needs[0].node if is_one else ""),
    )
