// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Datasets} from "../src/Datasets.sol";
import {Jobs} from "../src/Jobs.sol";
import {Members} from "../src/Members.sol";
import {Block, Cost, SignedSettlement, Terms} from "../src/Records.sol";
import {Signatures} from "../src/Signatures.sol";
import {Settlements} from "../src/Settlements.sol";
import {Consortium} from "./Consortium.sol";

contract JobsTest is Consortium {
    function setUp() public {
        found(5, "one");
    }

    function test_OpeningReservesOnTheSeatsBatchesOnly() public {
        for (uint256 i = 0; i < 2; ++i) {
            vm.prank(provider(0));
            assay.append(bytes32(uint256(1)), 0, Cost(LIMIT, LIMIT), Cost(0, 0));
        }
        Terms memory terms = draft(2);
        (terms.seats[0].firstBatch, terms.seats[0].version) = (1, 2);
        open(terms, 0);
        assert(spent(0, 0) == 0 && spent(0, 1) == COST && spent(0, 2) == 0);
        assert(spent(1, 0) == COST && spent(2, 0) == 0);
    }

    function test_OnlyASupernodeOpensAndOnlyForARequester() public {
        Terms memory terms = draft(2);
        bytes[] memory signed = consents(terms);
        next(provider(0), Members.MissingRole.selector);
        assay.open(terms, signed);
        terms.requester = STRANGER;
        open(terms, Members.NotMember.selector);
    }

    function test_AConsentIsGoodOnce() public {
        Terms memory terms = opened(2);
        open(terms, Jobs.JobExists.selector);
        close(terms, HUB, 0);
        open(terms, Jobs.JobExists.selector);
    }

    function testFuzz_AConsentCoversEveryField(uint8 field) public {
        assay.admit(STRANGER, "other", 4, "Acme");
        Terms memory terms = draft(2);
        bytes[] memory signed = consents(terms);
        field %= 15;
        if (field == 0) terms.job = "other";
        if (field == 1) terms.requester = STRANGER;
        if (field == 2) terms.purpose = "other";
        if (field == 3) terms.fingerprint = "other";
        if (field == 4) terms.cost.delta += 1;
        if (field == 5) terms.seats[1] = draft(3).seats[2];
        if (field == 6) terms.sealed_ = true;
        if (field == 7) terms.deadline += 1;
        if (field == 8) terms.expiry += 1;
        if (field == 9) terms.details = "other";
        if (field == 10) terms.workflow = "other";
        if (field == 11) terms.program += 1;
        if (field == 12) terms.election = false;
        if (field == 13) terms.organisations[1] = "other";
        if (field == 14) terms.disclosure = "other";
        vm.expectRevert(abi.encodeWithSelector(Jobs.BadConsent.selector, provider(0)));
        vm.prank(HUB);
        assay.open(terms, signed);
    }

    function test_EverySeatMustConsent() public {
        Terms memory terms = draft(2);
        bytes[] memory signed = consents(terms);
        signed[1] = signed[0];
        next(HUB, Jobs.BadConsent.selector);
        assay.open(terms, signed);
        next(HUB, Members.BadLength.selector);
        assay.open(terms, new bytes[](0));
    }

    function test_TimesAreBounded() public {
        Terms memory terms = draft(1);
        terms.deadline = time;
        open(terms, Jobs.BadDeadline.selector);
        terms.deadline = time + 24 hours + 1;
        open(terms, Jobs.BadDeadline.selector);
        terms.deadline = time + 24 hours;
        terms.expiry = time - 1;
        open(terms, Signatures.SignatureExpired.selector);
        terms.expiry = time;
        open(terms, 0);
    }

    function test_BadSeatsAreRefused() public {
        open(draft(0), Members.BadLength.selector);
        Terms memory terms = draft(2);
        terms.seats[1].version = 2;
        open(terms, Datasets.UnknownBatch.selector);
        terms.seats[1].version = 0;
        open(terms, Datasets.UnknownBatch.selector);
        terms.seats[1].provider = provider(2);
        open(terms, Datasets.NotDatasetOwner.selector);
        terms.seats[1] = terms.seats[0];
        open(terms, Jobs.DuplicateSeat.selector);
        vm.prank(provider(1));
        assay.withdraw(bytes32(uint256(2)));
        open(draft(2), Datasets.WithdrawnDataset.selector);
    }

    function test_TheTermsStateEachSeatsOrganisation() public {
        Terms memory terms = draft(2);
        terms.organisations[1] = "Other";
        open(terms, Jobs.WrongOrganisation.selector);
        assay.admit(provider(1), "1", 1, "Other");
        open(terms, 0);
        terms = draft(2);
        terms.organisations = draft(1).organisations;
        open(terms, Members.BadLength.selector);
    }

    function test_TheTermsNameTheirWorkflow() public {
        Terms memory terms = draft(2);
        terms.workflow = "";
        open(terms, Members.BadLength.selector);
    }

    function test_AJoinHasTwoToFourOwners() public {
        for (uint256 owners = 1; owners <= 5; ++owners) {
            Terms memory terms = draft(owners);
            terms.disclosure = "Partners learn which ids they share.";
            open(terms, owners == 1 || owners == 5 ? Members.BadLength.selector : bytes4(0));
        }
    }

    function test_AProviderSettlesAnOpenJobWithoutASupernode() public {
        Terms memory terms = opened(2);
        assay.revoke("hub");
        SignedSettlement memory signed = settlement(terms, 0, 3);
        vm.prank(provider(0));
        assay.settle(terms, signed);
        assert(spent(0, 0) == 3 && spent(1, 0) == COST);
        settle(draft(2), settlement(terms, 1, 0), Settlements.WrongTerms.selector);
    }

    function test_ABudgetRunsOut() public {
        for (uint256 i = 0; i < LIMIT / COST; ++i) {
            opened(1);
        }
        open(draft(2), Datasets.BudgetExceeded.selector);
    }

    function test_AnyoneClosesAfterTheDeadlineAndTheSpendingStays() public {
        Terms memory terms = opened(2);
        wait(1 hours);
        close(terms, STRANGER, Settlements.TooEarlyToClose.selector);
        wait(1);
        close(terms, STRANGER, 0);
        close(terms, HUB, Settlements.JobNotOpen.selector);
        assert(spent(0, 0) == COST);
    }

    function testFuzz_ASettlementFreesTheUnspentPartOnce(uint64 amount) public {
        amount %= COST + 1;
        opened(2);
        Terms memory terms = opened(2);
        SignedSettlement memory signed = settlement(terms, 1, amount);
        if (amount % 2 == 0) close(terms, HUB, 0);
        settle(terms, signed, 0);
        settle(terms, signed, Settlements.BadSettlement.selector);
        assert(spent(0, 0) == 2 * COST && spent(1, 0) == COST + amount);
    }

    function test_OnlyTheProvidersOwnWordOnThisJobSettles() public {
        Terms memory terms = opened(2);
        close(terms, HUB, 0);
        SignedSettlement memory signed = settlement(terms, 0, 0);
        signed.signature = sign(1, hasher.ofSettlement(signed.settlement));
        settle(terms, signed, Settlements.BadSettlement.selector);
        settle(terms, settlement(opened(2), 0, 0), Settlements.BadSettlement.selector);
        settle(terms, settlement(terms, 2, 0), Settlements.BadSettlement.selector);
        settle(terms, settlement(terms, 0, COST + 1), Settlements.BadSettlement.selector);
        assay.revoke("1");
        settle(terms, settlement(terms, 1, 0), Settlements.BadSettlement.selector);
        signed = settlement(terms, 0, 0);
        wait(3 hours);
        settle(terms, signed, Settlements.BadSettlement.selector);
        terms.cost = Cost(2 * COST, 2 * COST);
        settle(terms, settlement(terms, 0, 0), Settlements.WrongTerms.selector);
    }

    function test_ACacheHitIsFreeAndMatchesItsSourceInAnyOrder() public {
        Terms memory source = opened(2);
        Terms memory hit = draft(2);
        hit.source = source.job;
        reuse(hit, Jobs.ReuseNotFree.selector);
        hit.cost = Cost(0, 0);
        reuse(hit, Jobs.BadSource.selector);
        Block memory block_ = result(source);
        commit(0, source, block_, votes(block_, 2), 0);

        open(hit, Jobs.BadSource.selector);
        hit.fingerprint = "other";
        reuse(hit, Jobs.BadSource.selector);
        hit.fingerprint = source.fingerprint;
        hit.program += 1;
        reuse(hit, Jobs.BadSource.selector);
        hit.program = source.program;
        hit.seats[1] = draft(3).seats[2];
        reuse(hit, Jobs.BadSource.selector);
        hit.seats = draft(2).seats;
        (hit.seats[0], hit.seats[1]) = (hit.seats[1], hit.seats[0]);
        reuse(hit, 0);
        reuse(hit, Jobs.JobExists.selector);
        assert(spent(0, 0) == COST && assay.height() == 1);
    }

    function reuse(Terms memory terms, bytes4 refusal) private {
        bytes[] memory signed = consents(terms);
        next(HUB, refusal);
        assay.reuse(terms, signed);
    }

    function close(Terms memory terms, address sender, bytes4 refusal) private {
        next(sender, refusal);
        assay.close(terms, "cancelled", new SignedSettlement[](0));
    }

    function settle(Terms memory terms, SignedSettlement memory signed, bytes4 refusal) private {
        next(STRANGER, refusal);
        assay.settle(terms, signed);
    }
}
