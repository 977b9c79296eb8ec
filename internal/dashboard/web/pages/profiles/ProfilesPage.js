import { h } from "preact";
import { Page } from "../../components/Page.js";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { ProfileCard } from "./ProfileCard.js";

export function ProfilesPage() {
  const state = useLive("GET /profiles", {});
  /** @param {Schema<"ProfileList">} list */
  const renderProfiles = ({ profiles, current }) => h("div", { class: "profile-grid" },
    profiles.map((profile) => h(ProfileCard, { key: profile.name, profile, isViewed: profile.name === current })));
  return h(Page, { title: "Profiles" },
    h("p", { class: "muted" },
      "Each profile has its own settings, secrets and sandboxes, and a gateway that starts tasks. Add one with ",
      h("code", null, "berth profile create NAME"), "."),
    h(Resource, { state, render: renderProfiles }));
}
