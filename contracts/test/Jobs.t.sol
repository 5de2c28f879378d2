// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Datasets} from "../src/Datasets.sol";
import {Jobs} from "../src/Jobs.sol";
import {Members} from "../src/Members.sol";
import {Block, Cost, SignedSettlement, Terms} from "../src/Records.sol";
import {Signatures} from "../src/Signatures.sol";
import {Consortium} from "./Consortium.sol";

contract JobsTest is Consortium {
    function setUp() public {
        found(3, "one");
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
        assay.admit(STRANGER, "other", 4, "");
        Terms memory terms = draft(2);
        bytes[] memory signed = consents(terms);
        field %= 10;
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

    function test_ABudgetRunsOut() public {
        for (uint256 i = 0; i < LIMIT / COST; ++i) {
            opened(1);
        }
        open(draft(2), Datasets.BudgetExceeded.selector);
    }

    function test_AnyoneClosesAfterTheDeadlineAndTheSpendingStays() public {
        Terms memory terms = opened(2);
        wait(1 hours);
        close(terms, STRANGER, Jobs.TooEarlyToClose.selector);
        wait(1);
        close(terms, STRANGER, 0);
        close(terms, HUB, Jobs.JobNotOpen.selector);
        assert(spent(0, 0) == COST);
    }

    function testFuzz_ASettlementFreesTheUnspentPartOnce(uint64 amount) public {
        amount %= COST + 1;
        opened(2);
        Terms memory terms = opened(2);
        SignedSettlement memory signed = settlement(terms, 1, amount);
        settle(terms, signed, Jobs.JobNotEnded.selector);
        close(terms, HUB, 0);
        settle(terms, signed, 0);
        settle(terms, signed, Jobs.BadSettlement.selector);
        assert(spent(0, 0) == 2 * COST && spent(1, 0) == COST + amount);
    }

    function test_OnlyTheProvidersOwnWordOnThisJobSettles() public {
        Terms memory terms = opened(2);
        close(terms, HUB, 0);
        SignedSettlement memory signed = settlement(terms, 0, 0);
        signed.signature = sign(1, hasher.ofSettlement(signed.settlement));
        settle(terms, signed, Jobs.BadSettlement.selector);
        settle(terms, settlement(opened(2), 0, 0), Jobs.BadSettlement.selector);
        settle(terms, settlement(terms, 2, 0), Jobs.BadSettlement.selector);
        settle(terms, settlement(terms, 0, COST + 1), Jobs.BadSettlement.selector);
        assay.revoke("1");
        settle(terms, settlement(terms, 1, 0), Jobs.BadSettlement.selector);
        signed = settlement(terms, 0, 0);
        wait(3 hours);
        settle(terms, signed, Jobs.BadSettlement.selector);
        terms.cost = Cost(2 * COST, 2 * COST);
        settle(terms, settlement(terms, 0, 0), Jobs.WrongTerms.selector);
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
        hit.seats = draft(1).seats;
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
